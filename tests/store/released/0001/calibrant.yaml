judge: openai/gpt-6-luna
