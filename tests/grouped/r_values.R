# Writes r_values.json:
#   Rscript tests/grouped/r_values.R
for (name in c("survey", "lme4", "marginaleffects")) suppressMessages(library(name, character.only = TRUE))
source("tests/keep_values.R")

# The rows of grouped_support.py, from Lehmer's generator.
u <- matrix(Reduce(function(x, k) (16807 * x) %% 2147483647, 1:3599, 123456789, accumulate = TRUE), 600) / 2147483647
i <- 0:599
rows <- data.frame(x = qnorm(u[, 1]), age = 20 + floor(70 * u[, 2]), g = letters[1 + floor(3 * u[, 3])], s = i %% 8, site = floor(sqrt(i * 3)))
rows <- within(rows, {
  p <- (i %/% 8) %% (2 + s %% 3); N <- 6 + s; w <- 10 + 90 * u[, 4] + 20 * s; o <- (age - 55) / 100
  eta <- 0.7 * x + 0.5 * (g == "b") + o + sin(7 * s + 3 * p) / 2 + 1.5 * sin(5 * site) - 0.4
  y <- 1 * (eta + qlogis(u[, 5]) > 0); k <- findInterval(eta + qlogis(u[, 5]), c(-0.8, 0.6))
  n <- 1 + floor(9 * u[, 6]); events <- qbinom(u[, 5], n, plogis(eta))
  gappy <- ifelse(s == 2 & p == 1 | i %% 13 == 0, NA, x); alone <- ifelse(s == 3, 10 + p, s)
})

design <- function(ids = ~p, strata = ~s, ...) svydesign(ids, strata = strata, weights = ~w, nest = TRUE, data = rows, ...)
logit <- function(formula, design) suppressWarnings(svyglm(formula, design, family = quasibinomial, control = glm.control(1e-14, 100)))
report <- function(m) coef(summary(m, df.resid = degf(m$survey.design)))[, c(1, 2, 4)]
f <- y ~ x + age + g
keep("full", report(logit(f, design())))
keep("units_alone", report(logit(f, design(~site, NULL))))
keep("strata_alone", report(logit(f, design(~1))))
keep("weights_alone", report(logit(f, design(~1, NULL))))
keep("no_weights", report(logit(f, suppressWarnings(svydesign(~p, strata = ~s, nest = TRUE, data = rows)))))
keep("fpc", report(logit(f, design(fpc = ~N))))
keep("fractions", report(logit(f, design(~1, fpc = ~I(N / 20)))))
keep("domain", report(logit(f, subset(design(), age >= 70 & s != 5 & (s != 1 | p != 0)))))
keep("domain_of_rows", report(logit(f, subset(design(~1), age >= 70))))
keep("gaps", report(logit(y ~ gappy + age + g, design())))
keep("offset_and_trials", report(logit(cbind(events, n - events) ~ x + g + offset(o), design())))
keep("lonely", { options(survey.lonely.psu = "adjust"); report(logit(f, design(strata = ~alone))) })
keep("limits", confint(logit(f, design()), ddf = degf(design())))
keep("wald", with(regTermTest(logit(f, design()), ~g, df = degf(design())), c(Ftest * df, df, p)))
keep("risks", with(avg_predictions(logit(f, design()), variables = "g", wts = "w", newdata = rows), cbind(estimate, std.error)))
keep("ordinal", coef(summary(svyolr(factor(k) ~ x + g, design(), control = list(reltol = 1e-16, ndeps = rep(1e-5, 5)))))[, 1:2])
# The survey package has no multinomial model, so this gives it the scores.
keep("multinomial", with(list(m = nnet::multinom(k ~ x + g, rows, w, trace = FALSE, reltol = 1e-16, Hess = TRUE), d = design()), {
  scores <- do.call(cbind, lapply(2:3, function(j) model.matrix(m) * residuals(m)[, j] * rows$w))
  cbind(c(t(coef(m))), sqrt(diag(svyrecvar(scores %*% vcov(m), d$cluster, d$strata, d$fpc))))
}))

# With replicates, svyglm mistakes a column named g for a variable of its own.
f <- y ~ x + age + group
replicated <- function(factors, ...) svrepdesign(data = transform(rows, group = g, g = NULL), repweights = factors * rows$w, weights = ~w, ...)
jackknife <- sapply(0:9, function(k) (rows$site %% 10 != k) / 0.9)
halves <- sapply(1:12, function(k) 2 * (sin(k * (rows$site + 1)^2) > 0))
keep("jackknife", report(logit(f, replicated(jackknife, type = "JK1", scale = 0.9))))
keep("bootstrap", report(logit(f, replicated(halves, type = "bootstrap"))))
keep("brr", report(logit(f, subset(replicated(halves, type = "BRR", mse = TRUE), age >= 40))))
keep("scales", report(logit(f, replicated(halves, type = "other", scale = 1, rscales = 1:12 / 80))))

bacteria <- read("bacteria")
tight <- glmerControl("bobyqa", tolPwrss = 1e-12, optCtrl = list(rhoend = 1e-10))
mixed <- function(formula, data = rows) eval(bquote(glmer(.(formula), .(substitute(data)), binomial, tight, nAGQ = 100)))
estimates <- function(m) rbind(coef(summary(m))[, 1:2], c(getME(m, "theta"), sqrt(2 * solve(m@optinfo$derivs$Hessian)[1, 1])))
keep("mixed", estimates(mixed(y ~ x + g + (1 | site))))
keep("mixed_bacteria", estimates(mixed(y ~ trt + week + (1 | ID), bacteria)))
keep("mixed_trials", estimates(mixed(cbind(events, n - events) ~ x + offset(o) + (1 | site))))
keep("mixed_no_intercept", estimates(mixed(y ~ 0 + x + (1 | site))))
keep("mixed_loglik", with(list(m = mixed(y ~ x + g + (1 | site))), c(logLik(m), AIC(m), logLik(glm(y ~ x + g, binomial, rows)))))
keep("mixed_effects", as.data.frame(ranef(mixed(y ~ x + g + (1 | site))))[c("condval", "condsd")])
keep("mixed_profile", confint(profile(mixed(y ~ x + g + (1 | site)), 1:3, delta = 0.1)))
keep("mixed_known", predict(mixed(y ~ x + g + (1 | site)), rows[1:20 * 30, ], type = "response"))
keep("mixed_lr", drop1(mixed(y ~ x + g + (1 | site)), test = "Chisq")[-1, c("LRT", "npar", "Pr(Chi)")])

write_values("tests/grouped/r_values.json", c("base", "survey", "lme4", "marginaleffects"))
