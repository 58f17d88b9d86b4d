"""The only way from a harness to a provider: it adds the real key, meters each call and holds the budget."""

from harness_evaluator.gateway.budget import Budget as Budget
from harness_evaluator.gateway.lease import ModelLease as ModelLease
from harness_evaluator.gateway.server import Gateway as Gateway
