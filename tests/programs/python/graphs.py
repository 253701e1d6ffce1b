"""A workload of the package NetworkX. Usage: ROUNDS"""

import sys

import networkx as nx

graph = nx.connected_watts_strogatz_graph(150, 8, 0.2, seed=1)
for _ in range(int(sys.argv[1])):
    nx.betweenness_centrality(graph)
    nx.average_clustering(graph)
    dict(nx.all_pairs_dijkstra_path_length(graph))
