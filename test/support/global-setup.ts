import {findBinaries} from '../../src/sandbox/binaries/find.js'

/** Fetches missing programs once, before the test files would each try to. */
export async function setup() {
  await findBinaries({needsKubectl: true, onFetch: console.error})
}
