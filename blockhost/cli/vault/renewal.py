"""What a credential keeps when a command replaces it."""

from dataclasses import replace

from blockhost.model.credentials import Entry


def renewed(old: Entry | None, new: Entry) -> Entry:
    """Returns `new` with the title, owner and allowed blocks of `old`, where it has none itself.

    Renewing a secret must not quietly open it to every user or block.
    """
    if old is None:
        return new
    return replace(
        new,
        title=new.title or old.title,
        owner=new.owner or old.owner,
        allowed_blocks=new.allowed_blocks or old.allowed_blocks,
    )
