# Writes loess_fixtures.json: what R's direct, exact loess gives on seeded data.
# Run from this folder: Rscript make_loess_fixtures.R

set.seed(1)
case <- function(rows, columns, span, degree, robust = FALSE, weighted = FALSE,
                 normalize = TRUE, digits = 3) {
  spreads <- c(1, 30, 0.2, 4)[seq_len(columns)]
  draw <- function(n, reach) sweep(matrix(round(reach * rnorm(n * columns), digits), n), 2, spreads, "*")
  x <- draw(rows, 1)
  new <- draw(6, 1.3)
  y <- round(sin(2 * x[, 1]) + rowSums(sweep(x, 2, spreads, "/")^2) / 3 + rnorm(rows, sd = 0.3), 3)
  if (robust) y[1:4] <- y[1:4] + c(5, -4, 8, 3)
  weights <- if (weighted) round(runif(rows, 0.2, 3), 2) else rep(1, rows)
  fit <- loess(y ~ x, weights = weights, span = span, degree = degree, normalize = normalize,
               family = if (robust) "symmetric" else "gaussian",
               control = loess.control(surface = "direct", statistics = "exact"))
  at_new <- predict(fit, new, se = TRUE)
  list(params = list(span = span, degree = degree, robust = robust, normalize = normalize),
       x = x, y = y, weights = weights, new = new, fitted = unname(fit$fitted),
       predicted = unname(at_new$fit), std = unname(at_new$se.fit), dof = at_new$df,
       trace = fit$trace.hat, s = fit$s)
}

cases <- list(
  default = case(50, 1, 0.75, 2),
  linear = case(100, 1, 0.29, 1),
  constant = case(40, 1, 0.3, 0),
  tied = case(60, 1, 0.5, 2, digits = 1),
  wide_span = case(40, 1, 2.5, 2),
  weighted = case(50, 1, 0.5, 2, weighted = TRUE),
  robust = case(60, 1, 0.5, 2, robust = TRUE),
  robust_weighted = case(51, 1, 0.6, 1, robust = TRUE, weighted = TRUE),
  two_columns = case(70, 2, 0.6, 2),
  two_columns_raw = case(50, 2, 0.7, 1, normalize = FALSE),
  two_columns_robust = case(71, 2, 0.75, 2, robust = TRUE),
  three_columns = case(60, 3, 1.5, 2, weighted = TRUE),
  four_columns = case(60, 4, 0.8, 2)
)
lines <- vapply(cases, jsonlite::toJSON, "", digits = I(15), auto_unbox = TRUE)
writeLines(c("{", paste0('"', names(cases), '": ', lines, c(rep(",", length(cases) - 1), "")), "}"),
           "loess_fixtures.json")
