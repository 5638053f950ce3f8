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
  matrix[K, N] emission;
  matrix[K, K] step;
  mu ~ normal(0, 5);
  sigma ~ exponential(1);
  for (k in 1:K) {
    emission[k] = -log(sigma * sqrt(2 * pi())) - 0.5 * square((y' - mu[k]) / sigma);
    step[k] = transition[k]';
  }
  target += hmm_marginal(emission, step, initial);
}
