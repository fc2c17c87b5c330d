# The judge of metrics and plans that name none. `local` needs no key.
# judge: openai/gpt-6-luna

# judges:
#   house: {model: openai/qwen, base_url: "http://127.0.0.1:8000/v1", requests_per_minute: 600}

# connectors:
#   bot:
#     url: http://127.0.0.1:8080/chat
#     headers: {Authorization: "Bearer ${CALIBRANT_SECRET_BOT}"}
#     body: {message: "{{input}}"}
#     outputs: {actual_output: reply.text}
