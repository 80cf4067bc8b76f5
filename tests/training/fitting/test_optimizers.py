import torch
from torch.nn import functional

from fenlei_training.fitting.optimizers import SparseAdadelta


def test_sparse_adadelta_takes_the_same_steps_as_the_dense_one():
    torch.manual_seed(0)
    start = torch.randn(30, 4)
    sparse, dense = (start.clone().requires_grad_() for _ in range(2))
    ours = SparseAdadelta([{"params": [sparse], "lr": 1}])
    theirs = torch.optim.Adadelta([dense], rho=0.95)
    for _ in range(60):
        ids = torch.randint(30, (5,))
        for table, optimizer in ((sparse, ours), (dense, theirs)):
            functional.embedding(ids, table, sparse=table is sparse).sin().sum().backward()
            optimizer.step()
            optimizer.zero_grad()
    assert (dense - start).abs().max() > 0.03
    torch.testing.assert_close(sparse, dense)
