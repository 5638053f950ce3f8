// Linear regression.
data {
  int<lower=1> N;
  int<lower=1> K;
  matrix[N, K] X;
  vector[N] y;
}
parameters {
  real intercept;
  vector[K] slope;
  real<lower=0> sigma;
}
model {
  intercept ~ normal(0, 5);
  for (k in 1:K) slope[k] ~ normal(0, 2);
  sigma ~ exponential(1);
  for (n in 1:N) {
    real mu = intercept;
    for (k in 1:K) mu += X[n, k] * slope[k];
    y[n] ~ normal(mu, sigma);
  }
}
