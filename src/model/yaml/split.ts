/** Cuts at the `---` lines, so that a broken document does not hide the faults of the next. */
export function* splitYaml(joined: string): Generator<string> {
  // Files that were joined with `cat` keep their byte-order marks.
  const text = joined.replaceAll('\n\ufeff', '\n')
  let start = 0
  for (const {index} of text.matchAll(/\n---(?=\s|$)/g)) {
    yield* splitJson(text.slice(start, index + 1))
    start = index + 1
  }
  yield* splitJson(text.slice(start))
}

/** Cuts `{…}{…}`, as jq prints it. Text that only starts like JSON stays whole. */
function* splitJson(text: string): Generator<string> {
  const isJson = /^\s*\{\s*"/.test(text)
  const nextObject = /\s*\{/y
  let [start, depth, isInString] = [0, 0, false]
  for (let at = 0; isJson && at < text.length; at++) {
    const character = text[at]
    if (character === '"') isInString = !isInString
    else if (isInString) at += character === '\\' ? 1 : 0
    else if (character === '{') depth++
    else if (character === '}' && --depth === 0) {
      nextObject.lastIndex = at + 1
      if (!nextObject.test(text)) break
      yield text.slice(start, at + 1)
      start = at + 1
    }
  }
  yield text.slice(start)
}
