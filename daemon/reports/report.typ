// The page that pdf.py fills. Strings from `data` are shown as they are, never evaluated.
#let data = json(bytes(sys.inputs.page))
#let muted = rgb("#56616d")
#let rule = 0.5pt + rgb("#cfd6dd")
#let tones = (
  urgent: (rgb("#a51d14"), rgb("#fde8e6")),
  narrowed: (rgb("#a51d14"), rgb("#fde8e6")),
  progressed: (rgb("#8a4b00"), rgb("#fff1d6")),
  review: (rgb("#8a4b00"), rgb("#fff1d6")),
  retake: (rgb("#14508c"), rgb("#e3effb")),
  caution: (rgb("#54408f"), rgb("#eee9fa")),
  "none": (rgb("#2f4a3c"), rgb("#e9f1ec")),
)
#let ink(tone) = tones.at(tone).first()
#let small(body) = text(7pt, muted, body)

#set document(title: data.title, author: "fundusd")
#set text(8.5pt, font: json(bytes(sys.inputs.fonts)), fallback: false, fill: rgb("#14191f"))
#set block(spacing: 7pt)
#set par(spacing: 7pt, leading: 0.55em)
#set page(
  "a4",
  margin: (x: 14mm, top: 13mm, bottom: 17mm),
  header: context if here().page() > 1 { small[#data.names.first() #h(1fr) #data.details.map(array.last).join("  ·  ")] },
  footer: context small[*#data.disclaimer* \ #data.made #h(1fr) Page #counter(page).display("1 of 1", both: true)],
)

#let picture(svg, height, caption: none) = block(width: 100%, height: height, fill: black, radius: 2pt, clip: true, {
  if svg != none { image(bytes(svg), format: "svg", width: 100%, height: 100%, fit: "contain") }
  let tag(body) = box(fill: black, inset: 2pt, text(6pt, white, body))
  if caption != none { place(bottom + left, tag(caption)) }
  if data.version != false { place(top + right, tag(data.version)) }
})

#let chart(plot) = block(width: 100%, height: 19mm, inset: (x: 10.5mm, top: 2mm, bottom: 3mm), layout(size => {
  let at(point) = (point.x * size.width, point.y * size.height)
  let (first, last) = (plot.points.first(), plot.points.last())
  let band = rect(width: 100%, height: 2 * plot.band * size.height, fill: rgb("#e8ecf0"))
  place(dy: (first.y - plot.band) * size.height, band)
  place(curve(stroke: 0.9pt + muted, curve.move(at(first)), ..plot.points.slice(1).map(each => curve.line(at(each)))))
  for point in plot.points {
    let (x, y) = at(point)
    place(dx: x - 2pt, dy: y - 2pt, circle(radius: 2pt, fill: if point.alert { ink("narrowed") } else { muted }))
  }
  place(right, dx: -size.width - 4pt, dy: at(first).last() - 3pt, small(first.label))
  place(dx: size.width + 4pt, dy: at(last).last() - 3pt, small(last.label))
  place(left, dy: size.height + 1mm, small(first.date))
  place(right, dy: size.height + 1mm, small(last.date))
}))

#let eye-cells(eye) = {
  let title = text(12pt, weight: "bold", eye.name)
  if "absent" in eye { return (title, text(muted, eye.absent), none, none, none) }
  let badge = box(fill: ink(eye.tone), inset: (x: 6pt), outset: (y: 3pt), radius: 2pt, text(10pt, white, strong(eye.attention)))
  (
    [#title #h(1fr) #badge],
    [#eye.reason #if eye.verification != none [\ #strong(eye.verification)]],
    if eye.picture != none { picture(eye.picture, 64mm, caption: eye.caption) },
    table(
      columns: (1fr, auto),
      align: (left, right),
      inset: (x: 0pt, y: 2.6pt),
      stroke: (_, y) => (bottom: rule),
      ..eye.rows.map(((label, value)) => (label, strong(value))).flatten(),
    ),
    {
      [#text(weight: "bold", fill: if eye.alert { ink("narrowed") } else { black })[Arcade: #lower(eye.change).] #eye.comparison]
      if eye.chart != none { chart(eye.chart) }
    },
  )
}

#small(upper(data.title)) #h(1fr) #if data.version != false { strong(data.version) }

// Each in a paragraph of its own, so that a name written from the right cannot reorder its neighbours.
#block(below: 9pt, data.names.map(name => box(text(15pt, weight: "bold", name))).join(h(1em)))
#data.details.map(((label, value)) => box[#text(muted, label) #box(strong(value))]).join(h(1.4em))

#if data.news != none { block(width: 100%, stroke: 1pt + black, inset: 5pt, radius: 2pt, strong(data.news)) }

#let worst = tones.at(data.headlines.first().tone)
#block(width: 100%, fill: worst.last(), stroke: (left: 4pt + worst.first()), inset: (x: 10pt, y: 8pt), above: 9pt, below: 11pt, {
  set text(12pt, weight: "bold")
  data.headlines.map(each => text(ink(each.tone), each.text)).join(linebreak())
})

#if data.eyes != () {
  let (right-eye, left-eye) = data.eyes.map(eye-cells)
  grid(columns: (1fr, 1fr), column-gutter: 8mm, row-gutter: 7pt, ..right-eye.zip(left-eye).flatten())
}

#if data.photos != () {
  let (across, height) = if data.eyes == () { (2, 58mm) } else { (6, 21mm) }
  if data.eyes != () { line(length: 100%, stroke: rule) }
  grid(columns: (1fr,) * across, gutter: 5pt, ..data.photos.map(photo => block(breakable: false, {
    picture(photo.picture, height)
    block(above: 3pt, text(if data.eyes == () { 8.5pt } else { 7pt })[#photo.name \ #text(ink(photo.tone), photo.state)])
  })))
  small(data.legend.map(((name, colour)) => box[#box(square(size: 5pt, fill: rgb(colour), stroke: 0.4pt + muted)) #name]).join(h(1em)))
}

#for note in data.notes { block(note) }
#if data.explanation != none { block(small(data.explanation)) }
