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
  matrix[J, 2] effect = (diag_pre_multiply(spread, L) * z)';
  slope ~ normal(0, 2);
  spread ~ student_t(3, 0, 1);
  L ~ lkj_corr_cholesky(2);
  to_vector(z) ~ std_normal();
  y ~ bernoulli_logit_glm(X, effect[group, 1] + effect[group, 2] .* dose, slope);
}
