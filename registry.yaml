# yaml-language-server: $schema=registry.schema.json
# Servers for Larkspur Works, a made-up company. Put your own beside them or in their place.
version: 1

servers:
  tickets:
    description: IT support tickets and incidents (工单)
    command: trunkline-tickets
    args: [serve, --db, .trunkline/tickets.db, --seed, examples/company/tickets.jsonl]
    forward_principal: true
    tools:
      # A write whose answer is lost is sent again under one request id, and runs once.
      create_ticket: &once {idempotency_key: request_id, status_tool: get_request_status}
      update_ticket: *once
      add_comment: *once
  files:
    description: Logs, configuration and notes (日志, 文件)
    command: trunkline-files
    args: [serve, examples/company/files]

  # A server at a URL:
  # crm:
  #   url: https://crm.example.com/mcp
  #   headers: {Authorization: "Bearer ${CRM_TOKEN}"}

skills: [skills]

# With a model, `ask` can do more than the skills do:
# models:
#   main: {provider: anthropic, model: MODEL, api_key: "${ANTHROPIC_API_KEY}"}
#   main: {model: MODEL, base_url: "http://127.0.0.1:11434/v1", context_window: 32000}

# You are `local`, who may do everything. Try `trunkline tools --as intern`.
principals:
  intern:
    scopes: ["*:read"]
    deny: ["files__*"]
    attributes: {projects: [OPS]}
