"""What a user would write instead of `upwell recommend`: peer_script.py als|cosine LOG LISTS.parquet"""

import sys

import implicit
import numpy as np
import pandas as pd
from scipy import sparse
from threadpoolctl import threadpool_limits

method, source, output = sys.argv[1:]
log = pd.read_csv(source, sep="\t" if source.endswith(".tsv") else ",")
log = log[log["rating"] > 2] if "rating" in log else log
user, users = pd.factorize(log["user_id"])
item, items = pd.factorize(log["item_id"])
links = sparse.csr_matrix((np.ones(len(log), np.float32), (user, item)))

with threadpool_limits(1, "blas"):
    kind = implicit.als.AlternatingLeastSquares if method == "als" else implicit.nearest_neighbours.CosineRecommender
    model = kind(num_threads=2)
    model.fit(links, show_progress=False)
best, scores = model.recommend(np.arange(len(users)), links, N=10)

lists = {
    "user_id": users.repeat(10),
    "item_id": items[best.ravel()],
    "rank": np.tile(np.arange(1, 11), len(users)),
    "score": scores.ravel(),
}
pd.DataFrame(lists).to_parquet(output)
