title: AMD Instinct MI350X, the whole server
extends: [mi350x, parts/whole-server]
