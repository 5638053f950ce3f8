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
  matrix[K, N] term;
  mu ~ normal(0, 5);
  sigma ~ lognormal(0, 1);
  for (k in 1:K) {
    term[k] = log(weight[k] / (sigma[k] * sqrt(2 * pi()))) - 0.5 * square((y' - mu[k]) / sigma[k]);
  }
  for (n in 1:N) target += log_sum_exp(term[:, n]);
}
