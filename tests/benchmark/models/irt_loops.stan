// Two-parameter item response model.
data {
  int<lower=1> N;
  int<lower=1> I;
  int<lower=1> P;
  array[N] int<lower=1, upper=I> item;
  array[N] int<lower=1, upper=P> person;
  array[N] int<lower=0, upper=1> y;
}
parameters {
  vector[P] ability;
  vector[I] difficulty;
  vector<lower=0>[I] discrimination;
  real<lower=0> spread;
}
model {
  spread ~ normal(0, 2);
  for (p in 1:P) ability[p] ~ std_normal();
  for (i in 1:I) {
    difficulty[i] ~ normal(0, spread);
    discrimination[i] ~ lognormal(0, 0.5);
  }
  for (n in 1:N) y[n] ~ bernoulli_logit(discrimination[item[n]] * (ability[person[n]] - difficulty[item[n]]));
}
