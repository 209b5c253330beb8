name: review-policy
description: Lets an agent review through octo, without writing or seeing credentials

constants:
  credential-files: ["*.env", "*.pem", "~/.ssh/**"]

bounds:
  no-credentials:
    description: Credential files are off limits. Ask the user for the setting you need
    bound:
      files:
        deny: {constant: credential-files}
    tests:
      - {shell: cat .env, expect: deny}
      - {read: README.md, expect: allow}

traits:
  reviewer:
    description: Reads issues, and changes nothing
    bags: [octo]
    access: read
    bounds: [no-credentials, readonly]
