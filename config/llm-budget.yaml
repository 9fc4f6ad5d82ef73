# A daily budget of tokens for each team, in front of a language model's API.

upstream: http://127.0.0.1:9000
usage_path: /usage

clients:
  key: header:Authorization
  unknown: reject
  list:
    - {name: research, keys: ["${RESEARCH_KEY:-research-key}"], plan: large}
    - {name: support, keys: ["${SUPPORT_KEY:-support-key}"], plan: small}

routes:
  # All teams act under the upstream's one key. With GET, or the paths below this one, each could
  # list and delete the others' stored completions.
  - path: /v1/chat/completions
    exact: true
    methods: [POST]
    # The teams' keys stay here, and the upstream gets its own.
    request_headers:
      Authorization: Bearer ${MODEL_API_KEY:-none}
    limits:
      # 2,000 tokens are held while a request runs; then it is charged what the response reports.
      # A stream must report it too: with OpenAI's API, set stream_options.include_usage.
      - name: tokens
        per: client
        rate: {small: 100000/day, large: 2000000/day}
        cost: {reserve: 2000, from: "json:usage.total_tokens"}

      - name: parallel
        per: client
        concurrency: 4
        max_wait: 30s
