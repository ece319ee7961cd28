# Writes r_values.json:
#   Rscript tests/paper/r_values.R
for (name in c("splines", "marginaleffects", "rms", "mice", "pROC", "sandwich", "survival"))
  suppressMessages(library(name, character.only = TRUE))
options(marginaleffects_numDeriv = list(method = "Richardson"))
source("tests/keep_values.R")
birthwt <- read("birthwt"); bacteria <- read("bacteria"); esoph <- read("esoph")
housing <- read("housing"); infert <- read("infert"); womenlf <- read("womenlf")
mroz <- read("mroz"); titanic <- read("titanic")
housing$Sat <- factor(housing$Sat, c("Low", "Medium", "High"))
logit <- function(formula, data, ...) {
  call <- match.call()
  call[[1]] <- quote(glm); call$family <- quote(binomial)
  call$control <- quote(glm.control(1e-14, 100))
  suppressWarnings(eval.parent(call))
}
limits <- c("estimate", "conf.low", "conf.high")
errors <- c("estimate", "std.error", "conf.low", "conf.high")
pick <- function(table, columns) as.data.frame(table)[columns]

keep("ns", coef(summary(logit(low ~ ns(lwt, df = 3) + smoke, birthwt)))[, 1:2])
keep("ns_knots", coef(summary(logit(low ~ ns(age, knots = c(20, 25), Boundary.knots = c(16, 35)), birthwt)))[, 1:2])
keep("ns_tied", coef(summary(logit(lfp ~ ns(k618, df = 4), mroz)))[, 1:2])
keep("rcs", coef(summary(logit(low ~ rcs(lwt, 4) + rcs(age, c(18, 23, 30)), birthwt)))[, 1:2])
keep("knots", rbind(
  rcspline.eval(mroz$inc, nk = 5, knots.only = TRUE), rcspline.eval(mroz$inc[1:40], nk = 5, knots.only = TRUE),
  rcspline.eval(mroz$inc[1:20], nk = 5, knots.only = TRUE),
  rcspline.eval(pmax(mroz$inc, 15), nk = 5, knots.only = TRUE), rcspline.eval(pmin(mroz$inc, 25), nk = 5, knots.only = TRUE)))
keep("knots_few", suppressWarnings(rcspline.eval(birthwt$ftv, nk = 5, knots.only = TRUE)))
keep("nonlinear_wald", anova(lrm(low ~ rcs(lwt, 4) + smoke, birthwt, eps = 1e-12))[1:2, 1:3])
keep("nonlinear_interaction", anova(lrm(low ~ rcs(lwt, 4) * smoke, birthwt, eps = 1e-12))[" Nonlinear Interaction : f(A,B) vs. AB", 1:3])
keep("nonlinear_lr", unlist(anova(logit(low ~ lwt + smoke, birthwt), logit(low ~ rcs(lwt, 4) + smoke, birthwt), test = "LRT")[2, c(4, 3, 5)]))
keep("type_2_lr", car::Anova(logit(low ~ ns(lwt, df = 3) * smoke, birthwt))[, 1:3])

# These are the knots of df = 3, which marginaleffects would otherwise take from the altered rows.
keep("risks", pick(avg_predictions(logit(low ~ smoke * race + ns(lwt, knots = c(115, 132), Boundary.knots = c(80, 250)), birthwt), variables = "smoke", type = "response"), errors))
keep("risks_by", pick(avg_predictions(logit(low ~ smoke * race + ns(lwt, knots = c(115, 132), Boundary.knots = c(80, 250)), birthwt), variables = list(lwt = c(100, 150)), by = c("race", "lwt"), type = "response"), errors))
keep("risks_sampled", pick(avg_predictions(logit(low ~ smoke + age, birthwt, weights = ipw), variables = "smoke", wts = "ipw", vcov = "HC0", type = "response"), errors))
keep("risks_clustered", pick(avg_predictions(m <- logit(y ~ trt + week, bacteria), variables = "trt", vcov = vcovCL(m, ~ID, type = "HC0"), df = 49, type = "response"), errors))
keep("risks_trials", pick(avg_predictions(logit(cbind(ncases, ncontrols) ~ agegp + tobgp, esoph), variables = "tobgp", wts = "n", newdata = esoph, type = "response"), errors))
keep("risks_multinomial", pick(avg_predictions(nnet::multinom(partic ~ hincome + children, womenlf, trace = FALSE, reltol = 1e-15), variables = "children"), errors))
keep("risks_ordinal", pick(avg_predictions(MASS::polr(Sat ~ Infl + Cont, housing, Freq, Hess = TRUE, control = list(reltol = 1e-15)), variables = "Cont", wts = "Freq"), errors))
keep("ratios", pick(avg_comparisons(logit(low ~ smoke * race + ns(lwt, knots = c(115, 132), Boundary.knots = c(80, 250)), birthwt), comparison = "lnratioavg", transform = exp), c(limits, "p.value")))
keep("effects_by", pick(avg_comparisons(logit(low ~ smoke * race + ns(lwt, knots = c(115, 132), Boundary.knots = c(80, 250)), birthwt), variables = "smoke", by = "race"), errors))
keep("odds_ratios_by", pick(avg_comparisons(logit(low ~ ns(lwt, df = 3) * smoke + lwt:age + age, birthwt), variables = list(lwt = c(120, 150)), by = "race", newdata = birthwt, type = "link", transform = exp), c(limits, "p.value")))
keep("odds_ratios_conditional", unlist(with(list(m = clogit(case ~ spontaneous + I(spontaneous^2) + strata(stratum), infert), w = c(2, 4)),
  exp(sum(w * coef(m)) + c(0, -1, 1) * qnorm(0.975) * sqrt(c(w %*% vcov(m) %*% w))))))

keep("resamples", { set.seed(1); t(replicate(3, tabulate(sample(189, replace = TRUE), 189))) })
keep("validate", { set.seed(1); validate(lrm(low ~ age + lwt + race + smoke + ht, birthwt, x = TRUE, y = TRUE, eps = 1e-12), B = 3)[c("Dxy", "B", "Slope", "Intercept"), c("index.orig", "optimism", "index.corrected")] })
keep("validate_many", { set.seed(1); validate(lrm(low ~ age + lwt + race + smoke + ht, birthwt, x = TRUE, y = TRUE), B = 4000)[c("Dxy", "B", "Slope", "Intercept"), "optimism"] })
odd <- mroz[c(TRUE, FALSE), ]; even <- mroz[c(FALSE, TRUE), ]
score <- function(formula) predict(logit(formula, odd), even)
keep("delong", with(roc.test(roc(even$lfp, score(lfp ~ k5 + age + inc), quiet = TRUE), roc(even$lfp, score(lfp ~ k5 + wc), quiet = TRUE)), c(estimate, conf.int, p.value)))
keep("calibration", with(list(s = score(lfp ~ k5 + age + inc)), rbind(confint.default(logit(even$lfp ~ s))[2, ], confint.default(logit(even$lfp ~ offset(s))))))

impute <- function(k) transform(titanic, age = ifelse(is.na(age), 10 + (seq_along(age) * k) %% 41, age))
keep("pool", with(summary(p <- pool(lapply(1:4, function(k) logit(survived ~ sex + age + passengerClass, impute(k)))), conf.int = TRUE),
  cbind(estimate, std.error, df, p.value, `2.5 %`, `97.5 %`, p$pooled$fmi)))

write_values("tests/paper/r_values.json", c("base", "marginaleffects", "rms", "Hmisc", "mice", "pROC", "car"))
