// Logistic regression with a correlated intercept and slope for each group.
data {
  int<lower=1> N;
  int<lower=1> K;
  int<lower=1> J;
  matrix[N, K] X;
  vector[N] dose;
  array[N] int<lower=1, upper=J> group;
  array[N] int<lower=0, upper=1> y;
}
parameters {
  vector[K] slope;
  vector<lower=0>[2] spread;
  cholesky_factor_corr[2] L;
  matrix[2, J] z;
}
model {
  array[J] vector[2] effect;
  for (k in 1:K) slope[k] ~ normal(0, 2);
  for (i in 1:2) spread[i] ~ student_t(3, 0, 1);
  L ~ lkj_corr_cholesky(2);
  for (j in 1:J) {
    for (i in 1:2) z[i, j] ~ std_normal();
    effect[j] = spread .* (L * z[:, j]);
  }
  for (n in 1:N) {
    real eta = effect[group[n], 1] + effect[group[n], 2] * dose[n];
    for (k in 1:K) eta += X[n, k] * slope[k];
    y[n] ~ bernoulli_logit(eta);
  }
}
