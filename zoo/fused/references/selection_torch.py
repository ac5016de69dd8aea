"""Lookups and routing in PyTorch."""

import numpy as np
import torch
import torch.nn.functional as F

import auditor

IDS = auditor.Tensor("tokens", below="vocab")


@auditor.op(table="vocab hidden", ids=IDS, padding=[None, 0])
def embedding(table, ids, padding):
    return F.embedding(ids, table.float(), padding_idx=padding).to(table.dtype)


def bag_offsets(bags, tokens, rng):
    return np.concatenate([[0], np.sort(rng.integers(0, tokens + 1, bags - 1))])


@auditor.op(table="vocab hidden", ids=IDS, offsets=auditor.Tensor("bags", dtype="int64", make=bag_offsets))
def mean_of_bags(table, ids, offsets):
    return F.embedding_bag(ids, table.float(), offsets, mode="mean").to(table.dtype)


@auditor.op(logits="tokens spare+2")
def top2_gates(logits):
    return torch.softmax(logits.float(), dim=-1).topk(2, dim=-1).values
