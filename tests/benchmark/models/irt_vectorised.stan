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
  ability ~ std_normal();
  difficulty ~ normal(0, spread);
  discrimination ~ lognormal(0, 0.5);
  y ~ bernoulli_logit(discrimination[item] .* (ability[person] - difficulty[item]));
}
