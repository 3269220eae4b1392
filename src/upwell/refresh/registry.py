"""Every policy, by the name that `--policy` takes."""

from typing import TYPE_CHECKING

from upwell.declared import Registry

if TYPE_CHECKING:
    from upwell.refresh.policies import Policy

POLICIES: "Registry[Policy]" = Registry(
    "policy",
    {
        "auto": "upwell.refresh.policies.Gain",
        "uniform": "upwell.refresh.policies.Uniform",
        "degree": "upwell.refresh.policies.Degree",
        "events": "upwell.refresh.policies.Eventful",
    },
)
