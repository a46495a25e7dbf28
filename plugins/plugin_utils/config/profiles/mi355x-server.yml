title: AMD Instinct MI355X, the whole server
extends: [mi355x, parts/whole-server]
