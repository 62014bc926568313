description: Twice the capacity, from 100 clients.
traffic: {rate: 4000/s, clients: 100}
