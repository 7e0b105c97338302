from audit import edges, retention, seal
from plumbing.tasks import periodic_task


@periodic_task("audit.seal_records", seconds=2)
def seal_records() -> None:
    seal.seal_due()


@periodic_task("audit.purge_payloads", seconds=600)
def purge_payloads() -> None:
    for account, before in retention.cutoffs():
        retention.purge_payloads(account, before)


@periodic_task("audit.delete_old_edges", seconds=6 * 3600)
def delete_old_edges() -> None:
    edges.delete_old()
