checks:
  finance.lmm:
    source: This collection's application benchmark, which is not one of AMD's criteria
    order: 10
  finance.barrier:
    source: This collection's application benchmark, which is not one of AMD's criteria
    order: 20
  finance.binomial:
    source: This collection's application benchmark, which is not one of AMD's criteria
    order: 30
  finance.black_scholes:
    source: This collection's application benchmark, which is not one of AMD's criteria
    order: 40
