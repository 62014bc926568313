seawall:
  pipelines:
    llm:
      preset: standard
      # An answer may be slow to begin, and may then flow for as long as it likes.
      timeout: {timeout-duration: 2m, idle-timeout: 30s}
      rate-limiter:
        # A real provider counts by the minute. The stand-in counts by the second, to be quick.
        limits: [10 requests/1s burst 5, 2000 tokens/1s burst 1000]
        timeout-duration: 1m
      http: {base-url: https://llm.example/v1}
