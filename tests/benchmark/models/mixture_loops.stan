// A mixture of normal distributions, with the labels summed out.
data {
  int<lower=1> N;
  int<lower=1> K;
  vector[N] y;
}
parameters {
  simplex[K] weight;
  ordered[K] mu;
  vector<lower=0>[K] sigma;
}
model {
  for (k in 1:K) {
    mu[k] ~ normal(0, 5);
    sigma[k] ~ lognormal(0, 1);
  }
  for (n in 1:N) {
    vector[K] term;
    for (k in 1:K) term[k] = log(weight[k]) + normal_lpdf(y[n] | mu[k], sigma[k]);
    target += log_sum_exp(term);
  }
}
