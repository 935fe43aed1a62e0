import {Args} from '@oclif/core'

/** Left to itself, oclif fills a missing argument from whatever is piped in, such as the rest of a loop's input. */
export const wordArg = Args.custom<string>({ignoreStdin: true, parse: async (word) => word})
