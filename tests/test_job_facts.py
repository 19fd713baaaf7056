"""Facts that hold for one job."""

from spvmorph.generate.job_facts import settled_job, with_job_facts
from spvmorph.transforms.facts.file import FactBlockIsDead
from tests.support import module


def test_a_given_dead_block_that_the_job_reaches_is_dropped():
    body = """OpSelectionMerge %22 None | OpBranchConditional %13 %20 %21
        %20 = OpLabel | OpBranch %22 | %21 = OpLabel | OpBranch %22 | %22 = OpLabel | OpReturn"""
    reference = module(body, facts=[FactBlockIsDead(20)])
    assert with_job_facts(reference, *settled_job(reference)).facts == [FactBlockIsDead(21)]
