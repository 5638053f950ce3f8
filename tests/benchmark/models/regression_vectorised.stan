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
  slope ~ normal(0, 2);
  sigma ~ exponential(1);
  y ~ normal_id_glm(X, intercept, slope, sigma);
}
