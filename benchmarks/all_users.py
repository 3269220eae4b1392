"""From a sparse matrix to the top 10 for all users, beside the peers."""

import argparse
import statistics
import warnings

import implicit
import logs
import numpy as np
import similaripy
from measure import THREADS, print_header, print_row, side_by_side
from scipy import sparse
from sparse_dot_topn import sp_matmul_topn
from threadpoolctl import threadpool_limits

import upwell

K = 10
NEIGHBOURS = 100
LOGS = ("ml-1m", "retail", "movietweetings", "gowalla", "facebook", "ml-latest-small", "ml-100k")
CHECKED_USERS = 500


def factors(links, dtype=np.float32):
    """Two matrices whose product is the item-by-item matrix of hybrid:lam=0.5."""
    by_item = (np.bincount(links.indices) ** -0.5).astype(dtype)[links.indices]
    degrees = np.diff(links.indptr)
    left = sparse.csr_matrix((by_item / np.repeat(degrees, degrees).astype(dtype), links.indices, links.indptr))
    return left.T.tocsr(), sparse.csr_matrix((by_item, links.indices, links.indptr))


def with_upwell(links):
    return upwell.fit(links, "hybrid:lam=0.5", threads=THREADS).recommend(k=K)


def with_sparse_dot_topn(links):
    weights = sp_matmul_topn(*factors(links), top_n=NEIGHBOURS + 1, n_threads=THREADS)
    # It has no filter for seen items. A large negative diagonal removes them at no cost.
    weights = weights - 1e6 * sparse.identity(links.shape[1], np.float32, "csr")
    return sp_matmul_topn(links, weights, top_n=K, threshold=0, sort=True, n_threads=THREADS)


def with_similaripy(links):
    options = {"verbose": False, "num_threads": THREADS, "format_output": "csr"}
    weights = similaripy.dot_product(*factors(links), k=NEIGHBOURS + 1, **options)
    return similaripy.dot_product(links, weights, k=K, filter_cols=links, **options)


def with_cosine(links):
    model = implicit.nearest_neighbours.CosineRecommender(num_threads=THREADS)
    model.fit(links, show_progress=False)
    return model.recommend(np.arange(links.shape[0]), links, N=K)


def with_als(links):
    with threadpool_limits(1, "blas"):  # as implicit asks for fitting, where it runs its own threads
        model = implicit.als.AlternatingLeastSquares(num_threads=THREADS, random_state=0)
        model.fit(links, show_progress=False)
    return model.recommend(np.arange(links.shape[0]), links, N=K)


PEERS = {
    "sparse_dot_topn": with_sparse_dot_topn,
    "similaripy": with_similaripy,
    "implicit cosine": with_cosine,
    "implicit ALS": with_als,
}


def exactness(links, ours, pruned):
    """For a sample of users, the share of the true top 10 that each has, by SciPy in double precision."""
    users = np.random.default_rng(0).choice(links.shape[0], CHECKED_USERS, replace=False)
    left, right = factors(links, np.float64)
    scores = (links[users] @ left @ right).toarray() * (links[users].toarray() == 0)
    ours = ours.filter(source="personal").partition_by("user_id", as_dict=True)
    found, wanted = np.zeros(2), 0
    for user, truth in zip(users, scores, strict=True):
        best = np.sort(truth[truth > 0])[-K:]
        lists = ours[user,]["item_id"].to_numpy() if (user,) in ours else [], pruned[user].indices
        found += [np.count_nonzero(truth[items] >= best[0] * (1 - 2e-7)) if len(best) else 0 for items in lists]
        wanted += len(best)
    return found / wanted


def compare(name, links):
    jobs = {"upwell": with_upwell, **PEERS}
    seconds, results = side_by_side({label: lambda job=job: job(links) for label, job in jobs.items()})
    ratio = min(seconds[peer] for peer in PEERS) / seconds["upwell"]
    exact, pruned = exactness(links, results["upwell"], results["sparse_dot_topn"])
    print_row(name, *(f"{value:.3f}" for value in seconds.values()), f"{ratio:.1f}", f"{exact:.1%}", f"{pruned:.0%}")
    return ratio


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    logs.add_folders(parser)
    folders = parser.parse_args().folders
    warnings.simplefilter("ignore", implicit.utils.ParameterWarning)
    print_header("log", "upwell", *PEERS, "fastest peer / upwell", "upwell exact", "sparse_dot_topn exact")
    ratios = [compare(name, logs.matrix_of(logs.pairs(name, folders))) for name in LOGS]
    print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
