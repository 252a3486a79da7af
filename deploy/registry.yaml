# The made-up company on one PostgreSQL database, for compose.yaml.
# Each replica starts its own servers, and all of those share the database.
version: 1
store: ${STORE}
temporal: {address: "temporal:7233"}
gateway: {url: "http://127.0.0.1:8100/mcp"}
skills: [skills]
approve: [destructive, "suppliers__approve_*"]

servers:
  tickets:
    command: trunkline-tickets
    args: [serve, --db, "${STORE}", --seed, examples/company/tickets.jsonl]
    tools:
      create_ticket: &once {idempotency_key: request_id, status_tool: get_request_status}
      update_ticket: *once
      add_comment: *once
  knowledge:
    command: trunkline-knowledge
    args: [serve, --db, "${STORE}", --seed, examples/company/knowledge]
  suppliers:
    command: trunkline-suppliers
    args: [serve, --db, "${STORE}", --seed, examples/company/purchasing]
    tools: {approve_payment: *once, set_supplier_status: *once, clear_match: *once}

principals:
  admin: {token: "${ADMIN_TOKEN}", scopes: ["*", approve, audit]}
