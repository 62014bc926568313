description: 1.3 times the capacity.
traffic: {rate: 2600/s}
