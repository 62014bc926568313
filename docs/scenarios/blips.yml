description: Three outages of 3 s.
traffic: {rate: 200/s}
faults:
  - {from: 20s, until: 23s, failure-rate: 100%}
  - {from: 50s, until: 53s, failure-rate: 100%}
  - {from: 80s, until: 83s, failure-rate: 100%}
