"""The report of a verification, as JSON. Other programs read it, so keys may be added but never changed."""

from torchmod import Fixture, Verification
from .json_output import Json, finding_json


def verification_json(verification: Verification) -> Json:
    return {
        "cuda": verification.cuda,
        "mps": verification.mps,
        "passed": verification.passed,
        "verified_percent": verification.verified_percent,
        "fixtures": [_fixture(fixture, bool(verification.mps)) for fixture in verification.fixtures],
        "rewrites": [
            {
                **finding_json(rewrite.finding),
                "verdict": verdict,
                "evidence": verification.evidence.get(rewrite),
            }
            for rewrite, verdict in verification.verdicts.items()
        ],
        "notes": list(verification.notes),
        "run": list(verification.run),
    }


def _fixture(fixture: Fixture, has_mps: bool) -> Json:
    return {
        "name": fixture.name,
        "status": fixture.status,
        "reason": fixture.reason,
        "devices": {"cpu": fixture.cpu, "cuda": fixture.cuda} | ({"mps": fixture.mps} if has_mps else {}),
        "template": fixture.template,
        "kind": fixture.kind,
        "steps": fixture.steps,
        "cpu_steps": fixture.cpu_steps,
        "mps_steps": fixture.mps_steps,
        "stand_ins": list(fixture.stand_ins),
    }
