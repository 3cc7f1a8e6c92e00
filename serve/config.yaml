# For `serve run serve/config.yaml`, on a head started as docs/clusters.md says. As shipped, it serves the models that
# `rayscreen demo --serve` leaves. Relative paths start where the head was started.
proxy_location: HeadOnly
http_options:
  host: 127.0.0.1 # without this line Serve listens on every interface
  port: 8000
applications:
  - name: rayscreen
    import_path: rayscreen.service.graph:application
    args: # docs/serving.md has all the keys
      body: runs/demo/model
      baggage: runs/demo/baggage-model
      carrier: runs/demo/carrier-model
      optional: []
      audit: runs/serve/audit.jsonl
      token_file: runs/serve/token # made if it is not there; RAYSCREEN_TOKEN on the head comes first
