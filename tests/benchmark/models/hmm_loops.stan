// A hidden Markov model with normal emissions.
data {
  int<lower=1> N;
  int<lower=1> K;
  vector[N] y;
}
parameters {
  simplex[K] initial;
  array[K] simplex[K] transition;
  ordered[K] mu;
  real<lower=0> sigma;
}
model {
  array[N] vector[K] forward;
  for (k in 1:K) mu[k] ~ normal(0, 5);
  sigma ~ exponential(1);
  for (k in 1:K) forward[1, k] = log(initial[k]) + normal_lpdf(y[1] | mu[k], sigma);
  for (n in 2:N) {
    for (k in 1:K) {
      vector[K] route;
      for (j in 1:K) route[j] = forward[n - 1, j] + log(transition[j, k]);
      forward[n, k] = log_sum_exp(route) + normal_lpdf(y[n] | mu[k], sigma);
    }
  }
  target += log_sum_exp(forward[N]);
}
