description: 60% of requests fail for 80 s.
traffic: {rate: 200/s}
faults: [{from: 20s, until: 100s, failure-rate: 60%}]
