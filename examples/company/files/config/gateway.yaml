nodes: [gw-1, gw-2]
tokens:
  ttl_seconds: 300
  clock_skew_seconds: 30  # see OPS-1
time_server: time.larkspur.example
upstreams:
  portal: {url: "https://portal.larkspur.example", timeout_seconds: 10}
  orders: {url: "https://orders.larkspur.example", timeout_seconds: 30}
