# Server scenarios, or single checks as SCENARIO:CHECK, that are known to fail, each with its reason.
server: []
