// A two-state trait that evolves along a tree. Nodes 1 to N are the leaves, and node 2 N - 1 is the root.
functions {
  // The log probability of the leaves below a node, for each of its states.
  vector below(int node, array[,] int children, array[] int trait, vector branch, real rate, real share) {
    int leaves = size(trait);
    vector[2] total = rep_vector(0, 2);
    if (node <= leaves) return log(trait[node] == 1 ? [0.01, 0.99]' : [0.99, 0.01]');
    for (child in children[node - leaves]) {
      vector[2] given = below(child, children, trait, branch, rate, share);
      real forgotten = -expm1(-rate * branch[child]);
      total[1] += log_mix(forgotten * share, given[2], given[1]);
      total[2] += log_mix(forgotten * (1 - share), given[1], given[2]);
    }
    return total;
  }
}
data {
  int<lower=2> N;
  array[N - 1, 2] int<lower=1, upper=2 * N - 2> children;
  array[N] int<lower=0, upper=1> trait;
  vector<lower=0>[2 * N - 2] branch;
}
parameters {
  real<lower=0> rate;
  real<lower=0, upper=1> share;
}
model {
  vector[2] root = below(2 * N - 1, children, trait, branch, rate, share);
  rate ~ exponential(1);
  target += log_mix(share, root[2], root[1]);
}
