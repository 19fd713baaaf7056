"""The hunt: variants run on targets, and what goes wrong is confirmed, bucketed, shrunk and reported.

`campaign.hunt(plan.Plan(...))` is the entry point.
"""
