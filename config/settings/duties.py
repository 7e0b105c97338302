"""What every worker does besides runs, and every how many seconds. Each is safe to run in several at once."""

DUTIES = {
    "audit.seal.seal_due": 2,
    "config.retention.purge_due": 600,
    "hosted.push.deliver_due": 0.25,
    "workflows.mail.send_due": 2,
    "workflows.health.check_due": 10,
    "workflows.engine.trials.close_abandoned": 60,
}
