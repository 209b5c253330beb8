name: coding
description: Files and a shell
bags: [files, bash]
