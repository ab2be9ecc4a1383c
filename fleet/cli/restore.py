"""`fleet restore`"""

import typer

from fleet.cli.exits import Exit


def command() -> None:
    """Undo the clock and power settings that a killed run left behind on this node."""
    from fleet.text import plain
    from fleet.workers.keeper import journal
    from fleet.workers.keeper.managed_gpu import ManagedGpu
    from fleet.workers.refusals import Skipped

    uuids, all_restored = journal.journaled(), True
    if not uuids:
        print(plain(f"Nothing to restore: there is no journal in {journal.folder()}."))
    # Raised power limits go down first, so that the node's total has no peak.
    for uuid in sorted(uuids, key=lambda uuid: not ManagedGpu(uuid).left_raised()):
        try:
            entry = ManagedGpu(uuid).restore()
            outcome = f"restored; it had {entry}." if entry else "nothing to restore since the last boot."
        except journal.InUse:
            outcome, all_restored = "left alone: a run that is still going will put it back.", False
        except (Skipped, OSError) as refusal:
            outcome, all_restored = f"NOT restored: {refusal}.", False
        print(plain(f"{uuid}: {outcome}"))
    raise typer.Exit(Exit.OK if all_restored else Exit.INCOMPLETE)
