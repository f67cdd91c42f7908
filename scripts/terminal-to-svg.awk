# Turns text with ANSI colours into an SVG of a terminal. Run it with LC_ALL=C, so that every awk counts bytes.
BEGIN {
  split("#6e7681 #ff7b72 #56d364 #e3b341 #79c0ff #d2a8ff #56d4dd #e6edf3", palette, " ")
  cell = 8.4; row = 20; margin = 20; limit = 104
}

function restyle(codes,    count, list, i, code) {
  count = split(codes == "" ? "0" : codes, list, ";")
  for (i = 1; i <= count; i++) {
    code = list[i] + 0
    if (code == 0) colour = bold = faint = underline = ""
    else if (code == 1) bold = " font-weight=\"bold\""
    else if (code == 2) faint = " fill-opacity=\"0.6\""
    else if (code == 4 || code == 7) underline = " text-decoration=\"underline\""
    else if (code >= 30 && code <= 37) colour = " fill=\"" palette[code - 29] "\""
    else if (code == 38) { i += 2; colour = " fill=\"" palette[list[i] % 8 + 1] "\"" }
  }
}

function cells(text) {
  gsub(/[\200-\277]/, "", text)
  return length(text)
}

# Each run of words is placed at its own column, so the layout holds whatever the reader's font. Long lines wrap.
function draw(text,    words, size) {
  while (match(text, /[^ ]+( [^ ]+)*/)) {
    column += RSTART - 1; words = substr(text, RSTART, RLENGTH); text = substr(text, RSTART)
    if (indent == "") indent = column
    while (column + cells(words) > limit && sub(/ [^ ]+$/, "", words)) continue
    if (column + cells(words) > limit && column > indent) { rows++; column = indent; continue }
    text = substr(text, length(words) + 1); size = cells(words)
    gsub(/&/, "\\&amp;", words); gsub(/</, "\\&lt;", words); gsub(/>/, "\\&gt;", words)
    body = body sprintf("<text x=\"%.1f\" y=\"%d\" textLength=\"%.1f\"%s>%s</text>\n", margin + column * cell,
      margin + rows * row - 6, size * cell, colour bold faint underline, words)
    column += size
    if (column > columns) columns = column
  }
  column += length(text)
}

{
  rows++; column = 0; indent = ""; rest = $0
  while (match(rest, /\033\[[0-9;]*m/)) {
    before = substr(rest, 1, RSTART - 1); codes = substr(rest, RSTART + 2, RLENGTH - 3); rest = substr(rest, RSTART + RLENGTH)
    draw(before); restyle(codes)
  }
  draw(rest)
}

END {
  width = columns * cell + 2 * margin; height = rows * row + 2 * margin
  printf "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\" role=\"img\">\n", width, height, width, height
  print "<title>The plan for an upgrade of the sample chart</title>"
  print "<rect width=\"100%\" height=\"100%\" rx=\"8\" fill=\"#0d1117\"/>"
  print "<g fill=\"#e6edf3\" font-size=\"14\" font-family=\"Menlo, Consolas, 'DejaVu Sans Mono', monospace\">"
  printf "%s</g>\n</svg>\n", body
}
