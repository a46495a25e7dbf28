minor_changes:
  - The stage and role ``host`` run stressapptest, stress-ng and fio, as ``stress.memory``, ``stress.cpu`` and ``stress.nvme``.
  - The variable ``acceptance_order`` takes a packing list, and ``order.parts`` holds the delivery to it.
  - The reports include ``parts.csv``, the delivery as found, which can serve as the next order.
  - The profiles ``mi355x-server`` and ``mi350x-server`` require the checks of the whole server, its network and the order.
