CREATE TABLE IF NOT EXISTS guard_log (
    timestamp String,
    time DateTime MATERIALIZED toDateTime(intDiv(order_ms, 1000)),
    order_ms Int64,
    format UInt8,
    session_key String, session_id String, seq UInt64,
    user String, hostname String, workspace String, labels Array(String),
    event String, pid Int64, ppid Int64,
    path String, target String, syscall String, host String, address String, port Int64,
    decision String, outcome String, matched_rule String, reason String, tier String, quiet UInt8,
    policy_version String, policy_sha256 String,
    subject String, request_id String, grant_id String, approver String, snapshot_id String,
    tool_name String, tool_call_id String,
    program UInt64, parent UInt64, actor UInt64,
    exe String, argv Array(String), line String, cwd String, command String, command_sha256 String,
    unverified UInt8, outside UInt8,
    chain_pid Array(Int64), chain_exe Array(String), chain_command Array(String),
    exit_code Nullable(Int64), duration_ms Nullable(Int64), stdout_hash Nullable(String),
    kind String, backend String, guard_version String,
    commands Int64, programs Int64, files_changed Int64, refusals Int64,
    clipped UInt8
)
ENGINE = ReplacingMergeTree
PARTITION BY substring(session_key, 1, 6)
ORDER BY (session_key, seq, event);

CREATE VIEW IF NOT EXISTS guard_log_once AS SELECT time, * FROM guard_log FINAL;
