// Ordered logistic regression.
data {
  int<lower=1> N;
  int<lower=1> K;
  int<lower=2> C;
  matrix[N, K] X;
  array[N] int<lower=1, upper=C> y;
}
parameters {
  vector[K] slope;
  ordered[C - 1] cut;
}
model {
  for (k in 1:K) slope[k] ~ normal(0, 2);
  for (c in 1:(C - 1)) cut[c] ~ normal(0, 5);
  for (n in 1:N) y[n] ~ ordered_logistic(X[n] * slope, cut);
}
