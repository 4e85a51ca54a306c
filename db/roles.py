"""What a user may do."""

from enum import StrEnum


class Role(StrEnum):
    VIEWER = "viewer"  # sees every patient
    REVIEWER = "reviewer"  # also decides and corrects
    ADMIN = "admin"  # may do everything
    SENDER = "sender"  # sends images, and sees nothing

    def includes(self, other: Role) -> bool:
        return self in (other, Role.ADMIN) or (self, other) == (Role.REVIEWER, Role.VIEWER)
