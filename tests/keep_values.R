# What the scripts that record R's values share. Each value is written beside the call that gave it.
read <- function(name) read.csv(sprintf("../shared/reference/data/%s.csv", name), stringsAsFactors = TRUE)
values <- list()
keep <- function(name, call) {
  call <- substitute(call)
  text <- paste(trimws(deparse(call, 500)), collapse = " ")
  value <- eval(call, globalenv())
  values[[name]] <<- list(call = text, value = if (is.null(dim(value))) unname(c(value)) else unname(as.matrix(value)))
}
write_values <- function(file, packages) {
  values$versions <- list(value = paste(packages, sapply(packages, function(name) format(packageVersion(name)))))
  lines <- sapply(values, jsonlite::toJSON, auto_unbox = TRUE, digits = I(12))
  writeLines(c("{", paste0('"', names(values), '": ', lines, c(rep(",", length(lines) - 1), "")), "}"), file)
}
